"""How right stagemap is: cases with known answers, their generators, and a scorer. See docs/evaluation.md."""
