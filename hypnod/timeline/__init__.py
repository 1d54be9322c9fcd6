"""From devices' time stamps to nights, positions and closed epochs. See docs/timeline.md.

The timeline sees headers and holds no samples. Nothing here reads a clock or does I/O, and its
whole state is one value that is stored as it is.

Three kinds of time meet here:

- A stamp is what a device says.
- `now_s` and `arrived_s` are on the bed's steady clock, which never steps and runs on through a
  restart. The system clock, `wall_s`, only dates a night and helps to judge a new sensor's clock.
- A position counts seconds from the night's first sample.
"""
