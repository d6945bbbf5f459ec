"""Rules for what the search leaves. Each file undoes one transformation that compilers make."""
