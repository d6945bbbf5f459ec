"""The first links, from what the files say outright. The search spreads from them."""
