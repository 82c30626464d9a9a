"""How quick the pages are in Chromium, and what open pages cost the ticks."""
