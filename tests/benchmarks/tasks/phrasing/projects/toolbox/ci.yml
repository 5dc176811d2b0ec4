jobs:
  lint:
    runs-on: linux
    timeout: 5
