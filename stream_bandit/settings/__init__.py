"""Every setting, declared once. Flags, variables, TOML keys and the reference come from here."""
