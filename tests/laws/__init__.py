"""The judge: the laws of translation, checked over HTTP against a real current API server.

kinds, samples, parts    what an object can say
sequences                Hypothesis draws writes of those parts
writes, encodings        a step becomes a request
court, trial             a sequence goes to a real 1.34, and through a gateway to a real old member
comparison, laws         what may differ between the two, and what may not
docket                   many sequences, and the distinct faults among them
"""
