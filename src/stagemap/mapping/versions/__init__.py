"""Two versions of one program: their lines, modules and recorded steps, paired as a diff pairs them."""
