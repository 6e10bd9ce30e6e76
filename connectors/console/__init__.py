"""The web console. It reads forms and writes pages; the rules are in `operate`."""
