"""What fits the shipped networks. See docs/networks.md."""
