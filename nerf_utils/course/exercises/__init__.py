"""The checks behind the exercises: lessonNN.py holds those of lesson NN, in `EXERCISES`."""
