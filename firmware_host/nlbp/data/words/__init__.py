"""NetTalk: lexicons, their coding as patterns, and speech."""
