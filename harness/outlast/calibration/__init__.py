"""Measures a real endpoint with a few dozen small calls, and writes its profile.

calibrate.py sets up the endpoint, and survey.py runs the probes in order.
"""
