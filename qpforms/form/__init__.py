"""The one quadratic program that every named program is, and a record for each of those."""
