from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

routes = [
    path("login/", LoginView.as_view(template_name="login.html"), name="login"),
    path("logout/", LogoutView.as_view(next_page="login"), name="logout"),
]
