db:
  pool: 4
  name: app
