"""Tables, atomic files, and the resumable job with its lock. Nothing here knows any physics."""
