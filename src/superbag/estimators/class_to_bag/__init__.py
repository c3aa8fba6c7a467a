"""The seven methods of the ISD and M3I papers."""
