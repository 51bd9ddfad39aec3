"""Who is who and when: stamps, tracks, and the predictions that wait for their agents."""
