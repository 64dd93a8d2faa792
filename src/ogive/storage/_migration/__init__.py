"""Convert what older formats hold to the current one."""
