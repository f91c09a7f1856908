from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import PageRequest, everyone, page


@page(everyone)
def api_docs(request: PageRequest) -> HttpResponse:
    return render(request, "api_docs.html")


routes = [path("api/docs/", api_docs, name="api-docs")]
