"""How frames arise from the scene: blur it once, then sample it at every frame's pixels."""
