SYSTEM = "Solaris"
print(SYSTEM)
