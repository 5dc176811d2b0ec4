"""The records assistant: query and edit a CSV or JSON file of records."""
