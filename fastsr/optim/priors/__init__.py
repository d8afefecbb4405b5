"""What is assumed of the image. Each comes to a 5 x 5 stencil."""
