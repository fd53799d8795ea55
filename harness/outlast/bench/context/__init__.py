"""What arms see and return, how it becomes a request, and what that request still holds."""
