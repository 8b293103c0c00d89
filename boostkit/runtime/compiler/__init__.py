"""Extensions of Numba's compiler that shorten the compile time."""
