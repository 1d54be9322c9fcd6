"""From devices' time stamps to one grid of epochs. Nothing here reads a clock: time is an argument.

Three kinds of time meet. A stamp is what a device says. `now_s` is the monotonic clock, which times
arrivals. A position counts from the night's first sample. The system clock, `wall_s`, only dates a
night and helps to guess a new sensor's clock, so a step of it moves no epoch.
"""
