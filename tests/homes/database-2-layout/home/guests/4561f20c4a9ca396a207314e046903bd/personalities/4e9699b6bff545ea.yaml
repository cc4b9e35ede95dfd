name: Mine
system: Be brief.
