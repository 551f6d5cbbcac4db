"""A function for each request, in modules that mirror spec/messages.

A handler imports what needs Keras only when it runs, so that a worker which serves dense networks never loads it.
"""
