"""The images of a request, from their URLs to their pixels, within the limits."""
