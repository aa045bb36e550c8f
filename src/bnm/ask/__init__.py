"""What to ask a person: the rows that teach most, and the random rows that certify a result."""
