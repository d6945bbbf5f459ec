"""Rules for what the search leaves. Each undoes a transformation that compilers make."""
