"""Plays scripts through arms against endpoints, under the rules in docs/method.md."""
