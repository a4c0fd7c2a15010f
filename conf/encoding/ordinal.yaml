# The digits MMDDYYYY as one number. Not monotonic across years.
name: ordinal
