"""What is made from stored records: aggregates, the leaderboard and the audit. Nothing here needs torch."""
