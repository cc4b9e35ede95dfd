"""The service that the page, the API and the commands all call."""
