"""A page with sliders that edit a head."""
