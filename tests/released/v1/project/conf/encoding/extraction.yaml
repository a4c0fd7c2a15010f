# Month, day and year as three features.
name: extraction
