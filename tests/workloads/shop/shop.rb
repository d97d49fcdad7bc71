# A Sinatra service. As a script, shop.rb SECONDS serves itself, and prints how much as it goes.
require "erb"
require "rack/mock"
require "sinatra/base"

class Shop < Sinatra::Base
  set :environment, :production
  template :page do
    <<~PAGE
      <h1><%= title.capitalize %></h1>
      <% items.sort_by { |item| item[:price] }.each do |item| %>
      <li><%= Rack::Utils.escape_html(item[:name]) %>: <%= format("%.2f", item[:price]) %></li>
      <% end %>
    PAGE
  end

  def price(number) = (number**7).digits.sum { |digit| digit * 1.5 }

  get "/" do
    items = (0...60).map { |number| {name: "item <#{number}>", price: price(number)} }
    erb :page, locals: {title: "the shop", items: items}
  end
end

if $PROGRAM_NAME == __FILE__
  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  $stdout.sync = true
  client, served, finish = Rack::MockRequest.new(Shop), 0, now + ARGV[0].to_f
  while now < finish
    20.times { served += 1 if client.get("/").ok? }
    puts "#{now} #{served}"
  end
end
