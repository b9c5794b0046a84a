"""Commands, the simulated robot, the follower and the safety rules. Nothing here reads a clock or imports ROS."""
