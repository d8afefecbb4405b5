"""What was asked, what is known about the scene, and the frames in the form that the engine works on."""
