"""Giving a head shape keys, and an animation of them."""
