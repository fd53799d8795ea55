"""Reads each format of session log, with one module for each format.

A reader has two functions. `sniff` says whether a file's first records are in its format, and
`read` yields a `Log` for each session in the file. An agent's reader also has `usual_folders`,
which says where to look when the user names no path. The other modules hold what readers share.
"""
