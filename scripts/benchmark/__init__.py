"""Times jobs beside their peers, after checking that the answers agree."""
