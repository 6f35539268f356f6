"""A small Django application: a query and a template for each request."""

import django
from django.conf import settings
from django.core.wsgi import get_wsgi_application

PAGE = """<h1>{{ title|title }}</h1>
{% for item in items %}<tr class="{% cycle 'odd' 'even' %}">
<td><a href="{% url 'item' item.pk %}">{{ item.name|truncatechars:20 }}</a></td>
<td>{% if item.price > 20 %}{{ item.price|floatformat:2 }}{% else %}cheap{% endif %}</td>
</tr>{% endfor %}"""

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"], ROOT_URLCONF=__name__, SECRET_KEY="test",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=["django.middleware.security.SecurityMiddleware",
                "django.middleware.common.CommonMiddleware",
                "django.middleware.csrf.CsrfViewMiddleware"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {
        "loaders": [("django.template.loaders.locmem.Loader", {"page": PAGE})]}}])
django.setup()

from django.db import connection, models  # noqa: E402
from django.shortcuts import render  # noqa: E402
from django.urls import path  # noqa: E402


class Item(models.Model):
    name = models.CharField(max_length=50)
    price = models.FloatField()

    class Meta:
        app_label = "shop"


def catalog(request, number=0):
    items = Item.objects.filter(price__gte=number).order_by("name")[:30]
    return render(request, "page", {"title": "all our goods", "items": items})


with connection.schema_editor() as editor:
    editor.create_model(Item)
Item.objects.bulk_create(Item(name=f"an item with number {n}", price=n % 50) for n in range(200))
urlpatterns = [path("", catalog), path("item/<int:number>", catalog, name="item")]
application = get_wsgi_application()
