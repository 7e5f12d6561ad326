"""The unattended service: its loop, its inboxes and the process that does its jobs."""
