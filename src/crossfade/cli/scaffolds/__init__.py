"""What `crossfade plugin new` copies. Nothing here is imported by the app."""
