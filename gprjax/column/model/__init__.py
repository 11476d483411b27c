"""What a process is: units, a feed, rate laws, and the settings that say how to solve it."""
