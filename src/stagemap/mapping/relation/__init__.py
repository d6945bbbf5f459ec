"""From links to what the user sees: kinds, shares, differences, and links across several stages."""
