"""Knowing the rows that have been read, in this run or an earlier one."""
