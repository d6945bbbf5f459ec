"""The widget, the saved page, the payload that both draw, and the built front end."""
