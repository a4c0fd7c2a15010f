# The digits MMDDYYYY as one number. Out of order across years.
name: ordinal
