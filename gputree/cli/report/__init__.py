"""The page that ``gputree report`` writes."""
