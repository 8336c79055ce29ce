"""All knowledge of the human head: finding it, and its frame, landmarks, parts and units."""
